"""Readers and writers for matrices, tables, video and images."""
