"""From files, standard layouts and downloads to typed frames. Nothing after this package opens a cohort's files.

Every source of a table, a DataFrame included, becomes a `Sheet`: its distinct cells, and where each stands. A `Table`
then gives each column one type, over all of its cells. `cohorts.read_cohort` links a cohort's tables into `Frames`.
"""
