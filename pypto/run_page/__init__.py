"""The page that shows a run: what is wrong, where the time goes, and what fills the buffers."""
