"""From embeddings and a few labels to a classifier. Importing it does not import torch."""
