from benchmarks.pinnacle import suite
from benchmarks.pinnacle.cases import SECONDS
from benchmarks.solving import running

if __name__ == "__main__":
    parser = running.arguments(suite.__doc__, suite.CASES)
    parser.set_defaults(max_seconds=SECONDS - 15)  # the rest is for the imports and the last round
    running.main(suite.__name__, list(suite.CASES), suite.report, parser)
