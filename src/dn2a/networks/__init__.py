"""Encoders and the parts that methods put on top of them."""
