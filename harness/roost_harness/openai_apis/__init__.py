"""OpenAI's two wire formats. The log keeps the blocks of Messages, so each converts to and from those."""
