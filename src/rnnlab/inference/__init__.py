"""Inference with a trained model: loading, prediction on new data, and generation."""
