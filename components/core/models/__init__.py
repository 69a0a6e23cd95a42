"""Backbones, their weights, and the trained model that is stored."""
