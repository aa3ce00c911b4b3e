#include "commands/top/occupant_table.h"

#include "commands/top/words.h"

#include <string.h>

static const struct {
    const char *title;
    Sort sort;
    bool is_number;
    int least, rank;
} FIELDS[] = {
    {"GPU", SORT_GPU, true, 4, 3},     {"PID", SORT_PID, true, 7, 0},
    {"USER", SORT_USER, false, 5, 4},  {"MEMORY", SORT_MEMORY, true, 9, 2},
    {"SHARE", SORT_SHARE, true, 6, 5}, {"CPU", SORT_CPU, true, 4, 6},
    {"JOB", SORT_HOME, false, 4, 7},   {"COMMAND", SORT_COMMAND, false, 12, 1},
};

enum { FIELD_COUNT = G_N_ELEMENTS(FIELDS), LONGEST_FIELD = 18 };

static double number_of(const Occupant *occupant, Sort sort)
{
    switch (sort) {
    case SORT_MEMORY:
        return -occupant->mem_mib;
    case SORT_SHARE:
        return -occupant->util_pct;
    case SORT_CPU:
        return -occupant->cpu_pct;
    case SORT_GPU:
        return occupant->gpu;
    default:
        return occupant->pid;
    }
}

static const char *text_of(const Occupant *occupant, Sort sort)
{
    if (sort == SORT_USER || sort == SORT_HOME)
        return sort == SORT_USER ? occupant->user : occupant->home;
    return sort == SORT_COMMAND ? occupant->command : NULL;
}

static int compare(const void *left, const void *right, void *data)
{
    const Controls *controls = data;
    const Occupant *a = *(Occupant *const *)left, *b = *(Occupant *const *)right;
    const char *text_a = text_of(a, controls->sort), *text_b = text_of(b, controls->sort);
    double x = number_of(a, controls->sort), y = number_of(b, controls->sort);
    int unknown = text_a ? !*text_a - !*text_b : known(y) - known(x);
    int order = text_a ? strcmp(text_a, text_b) : (x > y) - (x < y);
    if (unknown || order)
        return unknown ?: (controls->reversed ? -order : order);
    return a->gpu != b->gpu ? a->gpu - b->gpu : (a->pid > b->pid) - (a->pid < b->pid);
}

static bool matches(const Occupant *occupant, const char *filter)
{
    return !*filter || strcasestr(occupant->command, filter) ||
           strcasestr(occupant->user, filter) || strcasestr(occupant->home, filter) ||
           strstr(words_index(occupant->pid).text, filter);
}

GPtrArray *occupant_table_list(const Scene *scene, const Controls *controls)
{
    bool of_one = controls->page == PAGE_DETAILS && controls->occupant < 0 &&
                  controls->card < (int)scene->cards->len;
    GPtrArray *listed = g_ptr_array_sized_new(scene->occupants->len);
    for (guint i = 0; i < scene->occupants->len; i++) {
        Occupant *occupant = &g_array_index(scene->occupants, Occupant, i);
        if (matches(occupant, controls->filter) &&
            (!of_one || occupant->gpu == scene_card(scene, controls->card)->index))
            g_ptr_array_add(listed, occupant);
    }
    g_ptr_array_sort_with_data(listed, compare, (void *)controls);
    return listed;
}

/* `room` holds the text of a number. */
static const char *cell_of(const Occupant *occupant, Sort sort, Label *room)
{
    const char *text = text_of(occupant, sort);
    if (text)
        return *text ? text : "-";
    if (sort == SORT_GPU && occupant->instance >= 0)
        *room = units_label("%d:%d", occupant->gpu, occupant->instance);
    else if (sort == SORT_GPU || sort == SORT_PID)
        *room = words_index(sort == SORT_GPU ? occupant->gpu : occupant->pid);
    else
        *room = words_metric(sort == SORT_MEMORY ? METRIC_MEM_USED : METRIC_GPU_UTIL,
                             -number_of(occupant, sort));
    return room->text;
}

static void plan_columns(const Canvas *canvas, const GPtrArray *listed, Column *columns)
{
    for (int i = 0; i < FIELD_COUNT; i++) {
        int least = FIELDS[i].least;
        bool is_command = FIELDS[i].sort == SORT_COMMAND;
        for (guint k = 0; !is_command && k < listed->len; k++) {
            Label room;
            int width = canvas_measure(canvas, cell_of(listed->pdata[k], FIELDS[i].sort, &room));
            least = MAX(least, MIN(width, LONGEST_FIELD));
        }
        columns[i] = (Column){
            .least = least, .most = is_command ? canvas->width : 0, .rank = FIELDS[i].rank};
    }
    layout_columns(columns, FIELD_COUNT, canvas->width);
}

static void draw_cell(Canvas *canvas, const Column *columns, int field, int y, const char *text,
                      Ink ink)
{
    if (FIELDS[field].is_number)
        canvas_text_right(canvas, columns[field].x, y, columns[field].width, text, ink);
    else
        canvas_text(canvas, columns[field].x, y, columns[field].width, text, ink);
}

static void draw_heading(Canvas *canvas, const Column *columns, int y, const Controls *controls)
{
    bool falls = (controls->sort <= SORT_CPU) != controls->reversed;
    const char *arrow = canvas->ascii ? (falls ? "v" : "^") : (falls ? "▾" : "▴");
    canvas_fill(canvas, 0, y, canvas->width, ' ', INK_BAR);
    for (int i = 0; i < FIELD_COUNT; i++) {
        bool sorts = FIELDS[i].sort == controls->sort;
        draw_cell(canvas, columns, i, y,
                  units_label("%s%s", FIELDS[i].title, sorts ? arrow : "").text,
                  sorts ? INK_CURSOR : INK_BAR);
    }
}

static const char *why_empty(const Scene *scene, const Controls *controls)
{
    if (!scene->occupants_known)
        return scene->is_replay ? "The log lists no processes here"
                                : "The processes cannot be listed";
    return *controls->filter ? "No process matches the filter" : "No processes";
}

void occupant_table_draw(Canvas *canvas, Box box, const Scene *scene, const GPtrArray *listed,
                         Controls *controls)
{
    int room = box.height - 1, count = (int)listed->len;
    if (room < 1)
        return;
    Column columns[FIELD_COUNT];
    plan_columns(canvas, listed, columns);
    draw_heading(canvas, columns, box.y, controls);
    if (count == 0)
        canvas_text(canvas, 1, box.y + 1, box.width, why_empty(scene, controls), INK_FAINT);

    int first = controls->first_occupant =
        layout_scroll(controls->first_occupant, controls->occupant, count, room);
    Label range = units_label("%d-%d of %d", first + 1, first + room, count);
    if (count > room && columns[FIELD_COUNT - 1].width > 8 + (int)strlen(range.text))
        canvas_text_right(canvas, 0, box.y, box.width, range.text, INK_BAR);
    for (int row = first; row < MIN(count, first + room); row++) {
        int y = box.y + 1 + row - first;
        for (int i = 0; i < FIELD_COUNT; i++) {
            Label number;
            const char *text = cell_of(listed->pdata[row], FIELDS[i].sort, &number);
            if (FIELDS[i].sort == SORT_COMMAND)
                text = canvas_skip(canvas, text, controls->command_shift);
            draw_cell(canvas, columns, i, y, text, INK_PLAIN);
        }
        if (row == controls->occupant)
            canvas_tint(canvas, 0, y, box.width, INK_CURSOR);
    }
}
