from pathlib import Path

from hayhooks import BasePipelineWrapper
from haystack.dataclasses import ChatMessage

from haystack import Pipeline


class PipelineWrapper(BasePipelineWrapper):
    def setup(self) -> None:
        self.pipeline = Pipeline.loads(
            Path("planner.yaml").read_text(), allowed_modules=["haystack_algenta"]
        )

    def run_api(self, question: str) -> str:
        result = self.pipeline.run({"messages": [ChatMessage.from_user(question)]})
        return result["agent"]["last_message"].text
