"""From frames to a cohort: its samples, units, outcomes, rules and codebook; and the simulated cohort."""
