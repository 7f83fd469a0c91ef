"""What the protocols compare with, beyond the pretraining methods."""
