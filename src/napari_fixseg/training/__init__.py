"""Teaching on the user's sample, and the scenes and recipes that the shipped networks learn from."""
