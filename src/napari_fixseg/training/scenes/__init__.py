"""Labelled pictures to train on: real ones, varied at random, and procedural ones."""
