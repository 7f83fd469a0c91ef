"""From folders, manifests, frames and images in memory to a table and uint8 pixels."""
