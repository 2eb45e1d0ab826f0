"""What the dashboard keeps between visits: cohorts, runs and their background jobs."""
