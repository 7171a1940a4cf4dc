"""Our drafts as speculative methods of vLLM. They run in its workers, beside the model."""
