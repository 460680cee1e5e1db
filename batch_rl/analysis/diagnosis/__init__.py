"""`diagnose`: judges a run by its data alone.

samples, transitions   the data that is looked at
values                 the policy's own Q-values, set against that data
fitting                new networks that learn policies' values, and the data's own policy
estimates              the returns that follow from those, with intervals
importance             importance sampling of whole episodes
support                how far a policy leaves the data
ranking                all this for each of a run's checkpoints, and the verdict
"""
