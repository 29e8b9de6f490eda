"""Write models to ONNX. The libraries for that are imported only when they are needed."""

from gnn_impls.export.writer import export_onnx

__all__ = ["export_onnx"]
