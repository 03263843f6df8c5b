"""What the demo's pages say of its story, at 80x24."""

from tests.console.app.driving import still_demo


async def test_the_large_job_the_preemptor_the_night_run_and_each_teams_waste():
    async with still_demo() as console:
        await console.press("4")
        await console.sees("0 of 16 pods have a seat", "even empty, this cluster would seat at most 14 of its 16 pods")
        await console.press("end")
        await console.sees("it would preempt training/llm-pretrain-0", "stops all of training/Job/llm-pretrain")
        await console.press("7", "x")
        await console.sees("llm-nightly failed", "h100-02: XID 79. A repeat: this node had 2 earlier outages.")
        await console.press("R")
        await console.sees("The 7d up to", "TEAM", "perception", "192.0")
