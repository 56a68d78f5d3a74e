"""An FFmpeg filter as a function of frames."""

from typing import Any

import av
import av.filter


class Filter:
    """The filter graph is configured for the first frame that it receives."""

    def __init__(self, name: str, arguments: str) -> None:
        self._name, self._arguments = name, arguments
        self._graph: Any = None

    def __call__(self, frame: Any) -> list[Any]:
        """Push `frame`, or None to flush, and return the frames that are ready."""
        if frame is not None and self._graph is None:
            self._graph = self._build_graph(frame)
        frames: list[Any] = []
        try:
            if self._graph:
                self._graph.push(frame)
            while self._graph:
                frames.append(self._graph.pull())
        except av.BlockingIOError, av.EOFError:
            pass
        return frames

    def _build_graph(self, frame: Any) -> Any:
        graph, settings = av.filter.Graph(), {"format": frame.format.name, "time_base": frame.time_base}
        if isinstance(frame, av.AudioFrame):
            source, sink = (
                graph.add_abuffer(sample_rate=frame.sample_rate, layout=frame.layout.name, **settings),
                "abuffersink",
            )
        else:
            source, sink = graph.add_buffer(width=frame.width, height=frame.height, **settings), "buffersink"
        graph.link_nodes(source, graph.add(self._name, self._arguments), graph.add(sink)).configure()
        return graph
