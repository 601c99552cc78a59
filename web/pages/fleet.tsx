import { FleetMap } from '../parts/fleet-map.js';

export function FleetPage() {
  return (
    <>
      <h1>Fleet</h1>
      <FleetMap />
    </>
  );
}
