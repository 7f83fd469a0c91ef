"""Pretraining: preparing a run, its batches, its step, its monitors and its loop."""
