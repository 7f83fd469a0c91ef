"""The verbs, one file each. They assemble the parts in the layers below."""
