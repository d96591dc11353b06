"""One worker: its place in the group, its label windows, its turn as leader and its reports."""
