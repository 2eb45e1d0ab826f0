"""OHDSI's common data model, versions 5.3 and 5.4, as a table of stays and further tables."""
