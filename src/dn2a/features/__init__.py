"""From images to embeddings, and their cache."""
