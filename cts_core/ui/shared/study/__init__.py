"""The steps of setting up a study, which Train and Drift both ask for."""
