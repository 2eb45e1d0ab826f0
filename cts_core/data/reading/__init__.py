"""From bytes to typed columns.

Every format becomes a `Sheet` of text. A `Table` then types each column over all of its distinct values.
"""
