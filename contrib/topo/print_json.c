/* Print a survey as JSON. The model admits no name that would need escaping. */
#include <string.h>

#include "base/numbers.h"
#include "contrib/topo/survey.h"
#include "topo/ids.h"

static const char *comma(int index)
{
    return index ? ", " : "";
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static void print_gpu(const gyre_survey_t *survey, int member)
{
    const gyre_gpu_t *gpu = &survey->machine->gpu[survey->gpu[member]];
    const gyre_fabric_t *fabric = &survey->fabric;
    char uuid[GYRE_UUID_TEXT_BYTES];
    gyre_uuid_format(gpu->id.uuid, uuid);
    printf("{\"index\": %d, \"bus_id\": \"%s\", \"uuid\": \"%s\", \"sm\": %d, \"numa\": %d, \"switch_links\": %d, "
           "\"port_rate\": %.2f, \"host_rate\": %.2f, \"nic_rate\": %.2f, \"nics\": [",
           survey->gpu[member], gpu->id.bus_id, uuid, gpu->sm, gyre_survey_numa(survey->machine, gpu->part),
           gpu->switch_links, fabric->port_rate[member], fabric->host_rate[member], fabric->nic_rate[member]);
    char nics[GYRE_NIC_LIST_BYTES];
    gyre_link_kind_t distance;
    gyre_machine_nearest_nics(survey->machine, &gpu->id, nics, sizeof nics, &distance);
    char *rest = nics[0] ? nics : NULL;
    for (int i = 0; rest; i++)
        printf("%s\"%s\"", comma(i), strsep(&rest, ","));
    fputs("]}", stdout);
}

static void print_nic(const gyre_survey_t *survey, int index)
{
    const gyre_nic_t *nic = &survey->machine->nic[index];
    printf("{\"name\": \"%s\", \"bus_id\": \"%s\", \"numa\": %d, \"verbs\": %s, \"rate\": %.2f}", nic->name,
           survey->machine->part[nic->part].bus_id, gyre_survey_numa(survey->machine, nic->part), truth(nic->verbs),
           nic->rate);
}

static void print_links(const gyre_survey_t *survey, int from)
{
    putchar('[');
    for (int to = 0; to < survey->count; to++) {
        char label[GYRE_LABEL_BYTES];
        gyre_survey_label(survey, from, to, label);
        const gyre_link_t *link = &survey->fabric.link[from][to];
        printf("%s{\"kind\": \"%s\", \"reachable\": %s, \"rate\": %.2f}", comma(to), label, truth(link->reachable),
               link->rate);
    }
    putchar(']');
}

static void print_ring(const gyre_survey_t *survey, int ring)
{
    printf("{\"rate\": %.2f, \"order\": [", survey->fabric.ring[ring].rate);
    for (int i = 0; i < survey->count; i++)
        printf("%s%d", comma(i), survey->fabric.ring[ring].order[i]);
    fputs("]}", stdout);
}

static void print_tree(const gyre_survey_t *survey, int tree)
{
    printf("{\"rate\": %.2f, \"parents\": [", survey->fabric.tree_rate);
    for (int i = 0; i < survey->count; i++)
        printf("%s%d", comma(i), survey->fabric.tree_parent[tree][i]);
    fputs("]}", stdout);
}

static void print_forecast(const gyre_survey_t *survey, int index)
{
    const gyre_forecast_t *forecast = &survey->forecast[index];
    const gyre_plan_t *choice = &forecast->plan[GYRE_ALGORITHM_AUTO];
    printf("{\"collective\": \"%s\", \"nodes\": %d, \"bytes\": %zu, ", gyre_traits[survey->collective].name,
           survey->nodes, forecast->bytes);
    if (choice->depth == 0) {
        fputs("\"algorithm\": null}", stdout);
        return;
    }
    printf("\"algorithm\": \"%s\", \"driver\": \"%s\", \"chunk\": %zu, \"microseconds\": %.2f, \"bus_rate\": %.2f, "
           "\"forced\": {",
           gyre_algorithm_names[choice->key.algorithm], gyre_survey_driver(choice), choice->chunk, choice->microseconds,
           forecast->bus_rate);
    int printed = 0;
    for (int algorithm = GYRE_ALGORITHM_AUTO + 1; algorithm < GYRE_ALGORITHMS; algorithm++)
        if (forecast->plan[algorithm].depth > 0)
            printf("%s\"%s\": %.2f", comma(printed++), gyre_algorithm_names[algorithm],
                   forecast->plan[algorithm].microseconds);
    fputs("}}", stdout);
}

void gyre_print_json(const gyre_survey_t *survey)
{
    const struct {
        const char *name;
        void (*print)(const gyre_survey_t *survey, int index);
        int count;
    } lists[] = {
        {"gpus", print_gpu, survey->count},
        {"nics", print_nic, survey->machine->nic_count},
        {"links", print_links, survey->count},
        {"rings", print_ring, survey->fabric.ring_count},
        {"trees", print_tree, survey->count ? (int)GYRE_LENGTH(survey->fabric.tree_parent) : 0},
        {"predictions", print_forecast, survey->count ? GYRE_SURVEY_SIZES : 0},
    };
    for (size_t list = 0; list < GYRE_LENGTH(lists); list++) {
        printf("%s\n  \"%s\": [", list ? "," : "{", lists[list].name);
        for (int i = 0; i < lists[list].count; i++) {
            fputs(i ? ",\n    " : "\n    ", stdout);
            lists[list].print(survey, i);
        }
        fputs(lists[list].count ? "\n  ]" : "]", stdout);
    }
    puts("\n}");
}
