"""From files to tables: reading, outcomes, eligibility, units, and the simulated cohort."""
