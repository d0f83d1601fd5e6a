"""sem-tools for LangChain and LangGraph."""

from sem_graphs.toolset import all_tools, anthropic_tools, langchain_tools

__all__ = ["all_tools", "anthropic_tools", "langchain_tools"]
