"""The private Ray and Redis of a run on one machine."""
