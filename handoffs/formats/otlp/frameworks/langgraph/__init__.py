"""LangGraph, as OpenInference and OpenLLMetry trace it.

A span's checkpoint namespace, such as `buyer:<id>|tools:<id>`, is the path of nodes that it runs in. That names its
node long before the node's own span arrives. `reading` reads one span, and `graphs` finds the graphs among them.
"""

from handoffs.formats.otlp.frameworks.langgraph.graphs import arrange
from handoffs.formats.otlp.frameworks.langgraph.reading import read, recognises

__all__ = ["arrange", "read", "recognises"]
