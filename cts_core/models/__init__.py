"""A fitted model that can be saved, handed on and used as a source."""
