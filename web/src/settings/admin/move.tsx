/** Moves a user's machine to another driver. */
import { ArrowRightLeft } from "lucide";
import { useState } from "preact/hooks";
import { api } from "../../core/api";
import type { UserMachine } from "../../core/shapes.generated";
import { IconButton, Select, toast } from "../../ui";
import { FormSheet } from "../../ui/editing";
import { askingOnLoss } from "../../ui/losses";

interface MoveProps {
  machine: UserMachine;
  drivers: string[];
}

export function MoveButton({ machine: { id, name, own: primary, user_id, user_name, driver }, drivers }: MoveProps) {
  const [open, setOpen] = useState(false);
  const whose = `${user_name}’s machine${primary ? "" : ` ${name}`}`;
  const title = `Move ${whose}`;
  const others = drivers.filter((each) => each !== driver);
  const move = async (body: { driver: string }) => {
    const url = `/api/v1/admin/machines/${user_id}/move`;
    if (await askingOnLoss("Move", (query) => api.perform(url, body, { ...query, machine: id })))
      toast(`${whose} is now on ${body.driver}.`);
  };
  return (
    <>
      <IconButton icon={ArrowRightLeft} label={title} onClick={() => setOpen(true)} />
      {open && (
        <FormSheet
          heading={title}
          submit="Move"
          danger
          initial={{ driver: others[0] ?? "" }}
          onSubmit={move}
          onClose={() => setOpen(false)}
        >
          {(bind) => (
            <>
              <Select label={`From ${driver} to`} options={others.map((each) => [each, each])} {...bind("driver")} />
              <p class="muted small">
                The machine is turned off, which ends its programs. Its home folder and memory are kept. Except between
                qemu and firecracker, its installed packages stay behind, in a checkpoint if the old driver has those.
                If the move fails, nothing is lost.
              </p>
            </>
          )}
        </FormSheet>
      )}
    </>
  );
}
