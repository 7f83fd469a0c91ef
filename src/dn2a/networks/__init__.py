"""Encoders and the parts that methods put on top of them."""

from dn2a.networks import outlines as outlines
