import type { Decision } from '../../core/model/decision.js';
import type { Traits } from '../../core/model/fleet.js';
import type { KubernetesSettings } from '../../core/model/kubernetes-config.js';
import type { NodeOrders } from '../../core/model/node.js';
import type { Signal } from '../../core/model/signal.js';
import type { Seconds } from '../../core/model/time.js';
import type { Log } from '../../ports/log.js';
import type { Scheduler, SchedulerListener, TaskOrders } from '../../ports/scheduler.js';
import type { ApiClient } from './api-client.js';
import { Drainer } from './drainer.js';
import { Events } from './events.js';
import { Evictions } from './evictions.js';
import { FleetView } from './fleet-view.js';
import { MachineHealths } from './machine-health.js';
import { steadyNow } from './mirror.js';
import { NodeWriter } from './node-writer.js';
import { nameOf } from './pod-record.js';
import { Pods } from './pods.js';
import { Workloads } from './workloads.js';

/** Events wait until no cordon has been written for this long. */
const CORDONS_SETTLE: Seconds = 0.25;

export class KubernetesScheduler implements Scheduler {
  readonly keepsMarks = true;
  readonly #view: FleetView;
  readonly #nodes: NodeWriter;
  readonly #pods: Pods;
  readonly #drainer: Drainer;
  readonly #workloads: Workloads;
  readonly #healths: MachineHealths;
  readonly #events: Events;
  readonly #operatorTurns = new Map<string, Promise<void>>();
  #listener: SchedulerListener | undefined;
  #cordonedAt: Seconds = -Infinity;

  /** `stored` is what the store holds of each machine. */
  constructor(
    private readonly api: ApiClient,
    settings: KubernetesSettings,
    stored: Iterable<[string, { traits: Traits }]>,
    log: Log,
  ) {
    this.#view = new FleetView(api, settings, stored);
    this.#nodes = new NodeWriter(api, this.#view.nodes);
    this.#pods = new Pods(api, log);
    this.#drainer = new Drainer(this.#view, this.#nodes, this.#pods, new Evictions(api));
    this.#workloads = new Workloads(api, this.#pods);
    this.#healths = new MachineHealths(api, this.#view, (signal) => this.#listener?.signalled(signal), log);
    this.#view.onJoin = (machine) => this.#healths.tell(machine);
    const hasTurn = () => this.#view.nodes.isFresh && steadyNow() > this.#cordonedAt + CORDONS_SETTLE;
    this.#events = new Events(api, hasTurn, log);
  }

  async watch(listener: SchedulerListener, stop: AbortSignal): Promise<void> {
    this.#listener = listener;
    // A signal of its own, as Node warns of one with over ten listeners.
    const ending = AbortSignal.any([stop]);
    const others = [this.#pods.mirror, this.#healths.mirror, this.#events].map((each) => each.run(ending));
    await Promise.all([this.#view.run(listener, ending), ...others]);
    await this.api.close();
  }

  cordon(machine: string, id: string, reason: string): Promise<void> {
    this.#cordonedAt = steadyNow();
    return this.#nodes.cordon(machine, id, reason);
  }

  uncordon(machine: string, id: string): Promise<void> {
    return this.#nodes.uncordon(machine, id);
  }

  async jobs(machine: string, { look, stalled }: NodeOrders, fresh: boolean) {
    if (look !== undefined) await this.#nodes.read(machine);
    return this.#drainer.jobs(machine, fresh, stalled === true);
  }

  rescue(machine: string, orders: NodeOrders): Promise<void> {
    return this.#drainer.rescue(machine, orders);
  }

  drain(machine: string, orders: TaskOrders) {
    return this.#drainer.drain(machine, orders);
  }

  release(machine: string, which: 'fenced' | 'all'): Promise<void> {
    return this.#drainer.release(machine, which);
  }

  async prepare(machine: string, { task }: TaskOrders): Promise<string | undefined> {
    const isReset = task.kind === 'reset-gpu';
    await this.#inTurn(machine, async () => {
      const node = await this.#nodes.read(machine);
      if (!isReset) await this.#nodes.restoreOperator(machine);
      else if (node?.cordon.by === 'us' && node.upkeep === undefined) await this.#nodes.pauseOperator(machine);
    });
    const node = this.#view.nodes.get(machine);
    if (!node) return 'its Node is gone';
    if (node.upkeep !== undefined || node.paused.length === 0) return node.upkeep;
    const holders = (await this.#pods.on(machine, true)).filter(
      ({ needsLabels, finished }) => !finished && needsLabels?.some((label) => node.paused.includes(label)),
    );
    return holders.length > 0 ? `the GPU Operator's pods are ending: ${holders.map(nameOf).join(', ')}` : undefined;
  }

  async show(machine: string, orders: NodeOrders): Promise<void> {
    if (orders.task?.kind !== 'reset-gpu') await this.#inTurn(machine, () => this.#nodes.restoreOperator(machine));
    await this.#nodes.derate(machine, orders.repair.state === 'Derated');
    if (!orders.verdict) await this.#nodes.disown(machine);
    await this.#nodes.showCondition(machine, orders);
    await this.#healths.show(machine, orders);
  }

  /**
   * Karpenter ends the instance of a Node that is deleted. The cluster autoscaler would not, and removes an empty
   * Node by itself.
   */
  async replace(machine: string): Promise<void> {
    const node = this.#view.nodes.get(machine);
    if (node?.autoscaler === 'karpenter' && !node.leaving) await this.#nodes.delete(machine, node.uid);
  }

  announce(decision: Decision & { machine: string }): void {
    this.#events.add(decision);
  }

  attribute(signals: Signal[]): Promise<Signal[]> {
    return this.#workloads.attribute(signals);
  }

  /** A restore under older orders must not undo the pause that newer ones ask for. */
  async #inTurn(machine: string, work: () => Promise<void>): Promise<void> {
    const turn = (this.#operatorTurns.get(machine) ?? Promise.resolve()).then(work, work);
    this.#operatorTurns.set(machine, turn);
    try {
      await turn;
    } finally {
      if (this.#operatorTurns.get(machine) === turn) this.#operatorTurns.delete(machine);
    }
  }
}
