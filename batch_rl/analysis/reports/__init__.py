"""From run folders to a page, tables and figures.

runs -> groups -> comparison -> scores, aggregates -> tables, figures -> page
"""
