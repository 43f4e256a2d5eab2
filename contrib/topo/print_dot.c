/* Draw a machine for Graphviz: the PCI tree in grey, and NVLinks in green. */
#include "contrib/topo/survey.h"

static void print_label(const gyre_machine_t *machine, int index)
{
    static const char *const names[] = {[GYRE_PART_SOCKET] = "socket",
                                        [GYRE_PART_NUMA] = "NUMA",
                                        [GYRE_PART_SWITCH] = "PCIe switch",
                                        [GYRE_PART_GPU] = "GPU",
                                        [GYRE_PART_NIC] = "NIC"};
    const gyre_part_t *part = &machine->part[index];
    fputs(names[part->kind], stdout);
    if (part->kind == GYRE_PART_NUMA || part->number != GYRE_NONE)
        printf(" %d", part->number);
    if (part->kind == GYRE_PART_GPU)
        printf("%d", gyre_model_gpu_at(machine, part->bus_id));
    for (int nic = 0; nic < machine->nic_count && part->kind == GYRE_PART_NIC; nic++)
        if (machine->nic[nic].part == index && machine->nic[nic].name[0])
            printf("\\n%s", machine->nic[nic].name);
    if (part->bus_id[0])
        printf("\\n%s", part->bus_id);
}

static void print_parts(const gyre_machine_t *machine)
{
    static const char *const colours[] = {
        [GYRE_PART_SOCKET] = "gray80", [GYRE_PART_NUMA] = "gray90",   [GYRE_PART_SWITCH] = "white",
        [GYRE_PART_GPU] = "palegreen", [GYRE_PART_NIC] = "lightblue",
    };
    for (int i = 0; i < machine->part_count; i++) {
        const gyre_part_t *part = &machine->part[i];
        if (!gyre_model_is_used(machine, i))
            continue;
        printf("  part%d [fillcolor=%s, label=\"", i, colours[part->kind]);
        print_label(machine, i);
        puts("\"];");
        if (part->parent == GYRE_NONE)
            printf("  machine -- part%d", i);
        else
            printf("  part%d -- part%d", part->parent, i);
        if (part->rate > 0 && part->parent != GYRE_NONE)
            printf(" [label=\"%.1f GB/s\"]", part->rate);
        puts(";");
    }
}

static void print_nvlinks(const gyre_machine_t *machine)
{
    puts("  edge [color=forestgreen, fontcolor=forestgreen, penwidth=2];");
    for (int a = 0; a < machine->gpu_count; a++) {
        const gyre_gpu_t *gpu = &machine->gpu[a];
        if (gpu->switch_links)
            printf("  part%d -- NVSwitch [label=\"NV%d\"];\n", gpu->part, gpu->switch_links);
        if (gpu->cpu_links)
            printf("  part%d -- part%d [label=\"NV%d\"];\n", gyre_model_above(machine, gpu->part, GYRE_PART_NUMA),
                   gpu->part, gpu->cpu_links);
        for (int b = a + 1; b < machine->gpu_count; b++)
            if (gpu->links[b])
                printf("  part%d -- part%d [label=\"NV%d\", constraint=false];\n", gpu->part, machine->gpu[b].part,
                       gpu->links[b]);
    }
}

void gyre_print_dot(const gyre_machine_t *machine)
{
    puts("graph gyre {\n"
         "  node [shape=box, style=filled, fillcolor=white, fontname=Helvetica];\n"
         "  edge [color=gray50, fontname=Helvetica, fontsize=10];\n"
         "  machine;");
    print_parts(machine);
    print_nvlinks(machine);
    puts("}");
}
