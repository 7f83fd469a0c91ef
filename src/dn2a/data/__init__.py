"""From folders and manifests to uint8 pixels."""
