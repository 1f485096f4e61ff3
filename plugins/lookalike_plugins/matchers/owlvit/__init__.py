"""The matcher `owlvit`: regions of an open-vocabulary detector (Minderer et al., 2022)."""
