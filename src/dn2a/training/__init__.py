"""Pretraining: its batches, its step, its monitors and its loop."""
