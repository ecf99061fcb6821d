"""The agent that Airwing's workers load. As on the peers, `lookup` is its only tool, and has no options set."""

from airwing.tools import tool
from airwing.workers import Agent
from harness.workload import INSTRUCTIONS, lookup

bench = Agent("bench", instructions=INSTRUCTIONS, model="openai-chat:instant", tools=[tool(lookup)], tool_groups=[])
