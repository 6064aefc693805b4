"""Carrying labels through a stack, and refining them, with the guided network."""
