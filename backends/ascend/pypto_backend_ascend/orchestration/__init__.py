"""Orchestration C++ for the simpler runtime. One generator serves both runtimes, steered by the descriptor."""
