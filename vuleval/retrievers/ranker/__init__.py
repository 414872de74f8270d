"""The learned retriever."""
