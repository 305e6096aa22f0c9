"""The checker: one run in program order, judged by the chip's rule, so its findings never depend on timing."""
