"""The fixation cut. The only package that imports PyMaxflow and scikit-learn."""
