"""`diagnose`: judges a run by its data alone.

samples, transitions   the data that is looked at
held_out               the episodes that the run never saw
values                 the policy's own Q-values, set against that data
fitting                new networks that learn policies' values, and the data's own policy
estimates              the returns that follow from those, with intervals
importance             importance sampling of whole episodes
support                how far a policy leaves the data
judging                all this for several policies, and the doubts about each
ranking                a run's checkpoints in order, and the recommendation
"""
