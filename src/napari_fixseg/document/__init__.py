"""The user's work on one image: its state, one history of actions, the jobs that add to it, and its file."""
