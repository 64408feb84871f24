"""Speeding up a program that has no decorator, without touching its code until a part is hot."""
