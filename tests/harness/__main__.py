"""`cargo xtask services`: Kafka and a schema registry, until interrupted."""

import signal
import sys

from harness.broker import running_broker
from harness.registry import running_registry
from harness.system import MissingService, say, unwind_on_sigterm


def main() -> None:
    unwind_on_sigterm()
    try:
        with running_broker(creates_topics=True) as broker, running_registry() as registry:
            print(f"export KAFKA_BROKERS={broker.address}\nexport REGISTRY_URL={registry.url}", flush=True)
            say("Ctrl-C stops both and deletes their data.")
            signal.pause()
    except KeyboardInterrupt:
        pass
    except MissingService as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
