"""ScenarioNet, which holds scenes of nuPlan, nuScenes and Waymo as pickles."""

from jaxsim.logs.scenarionet.reader import list_parts, read_scenes
