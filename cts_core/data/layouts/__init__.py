"""Standard layouts, read from a folder or an archive."""


def is_layout(files):
    return len(files) > 1


def read_layout(*arguments):
    raise NotImplementedError
